find_package(LibArchive QUIET)
foveal_add_component(tar LibArchive_FOUND SOURCES ops/io/tar.component.cpp LIBRARIES LibArchive::LibArchive)
