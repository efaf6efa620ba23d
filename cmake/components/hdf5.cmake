# CMake's own search for HDF5 needs a C compiler, which nothing else here does.
pkg_search_module(hdf5 QUIET IMPORTED_TARGET hdf5-serial>=1.10 hdf5>=1.10)
foveal_add_component(hdf5 hdf5_FOUND SOURCES ops/volume/hdf5.component.cpp LIBRARIES PkgConfig::hdf5)
