set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
foveal_add_component(mpi MPI_CXX_FOUND SOURCES apps/foveal/mpi.component.cpp LIBRARIES MPI::MPI_CXX)
