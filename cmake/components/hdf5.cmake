# CMake's own search for HDF5 needs a C compiler, which nothing else here does.
pkg_search_module(hdf5 QUIET IMPORTED_TARGET hdf5-serial>=1.10.3 hdf5>=1.10.3)
foveal_add_component(hdf5 hdf5_FOUND SOURCES ops/volume/hdf5.component.cpp ops/volume/hdf5_chunks.component.cpp
                     LIBRARIES PkgConfig::hdf5)
