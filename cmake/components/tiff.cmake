find_package(TIFF 4.5 QUIET)  # the first whose messages can be caught for one file alone
file(GLOB tiff_sources CONFIGURE_DEPENDS ops/io/tiff/*.component.cpp)
foveal_add_component(tiff TIFF_FOUND SOURCES ${tiff_sources} LIBRARIES TIFF::TIFF)
