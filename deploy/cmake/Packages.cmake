# CPack's settings: `-G DEB` makes kjudge and kjudge-dev, and an archive generator the tarball.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_THREADS 0)
set(CPACK_PACKAGE_CONTACT "The kjudge project" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "kernel dispatch service")
set(CPACK_PACKAGE_FILE_NAME "kjudge-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PROJECT_CONFIG_FILE "${CMAKE_CURRENT_LIST_DIR}/PackageKind.cmake")
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/FinishPackage.cmake")

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME kjudge)
set(CPACK_DEBIAN_MAIN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_MAIN_DESCRIPTION "\
Measures compute kernels once, checks their results, and gives every process
the same pick. This package has the daemon, its worker, the command line and
a systemd unit.")
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
# The BLIS that is found by its symbols could be the serial one.
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS "adduser, init-system-helpers, libblis4-openmp")
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS "libvulkan1, postgresql")
set(CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA PREPEND "${PROJECT_SOURCE_DIR}/deploy/debian/")

# What builds kjudge, less what only the daemon, the command line and the shaders need.
file(READ "${PROJECT_SOURCE_DIR}/deploy/packages.sh" script)
string(REGEX MATCH "build_packages=\\(([^)]*)\\)" script "${script}")
separate_arguments(needed UNIX_COMMAND "${CMAKE_MATCH_1}")
list(REMOVE_ITEM needed g++ cmake ninja-build ccache glslc libvulkan-dev
  libcli11-dev libcpp-httplib-dev libpq-dev libspdlog-dev libsqlite3-dev prometheus-cpp-dev)
list(JOIN needed ", " needed)
set(CPACK_DEBIAN_DEV_PACKAGE_NAME kjudge-dev)
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_DESCRIPTION "\
Headers, static libraries and a CMake package, for C++ clients and for
workers with kernels of their own.")
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "kjudge (= ${PROJECT_VERSION}), ${needed}")
set(CPACK_DEBIAN_DEV_PACKAGE_RECOMMENDS "cmake (>= 3.25), g++")

set(CPACK_COMPONENTS_ALL runtime service dev)
include(CPack)
cpack_add_component(runtime GROUP main)
cpack_add_component(service GROUP main)
