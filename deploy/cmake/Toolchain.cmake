set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Kernels unroll and vectorise their own loops, and nothing else gains from -O3.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(KJUDGE_CCACHE ccache)
if(KJUDGE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${KJUDGE_CCACHE}")
endif()

if(KJUDGE_SANITIZE)
  string(APPEND CMAKE_CXX_FLAGS
    " -fsanitize=${KJUDGE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1")
  string(REPLACE "-O2" "-O1" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
endif()

# Include paths start at the repository's root; generated files mirror it.
set(KJUDGE_GENERATED "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${KJUDGE_GENERATED}")
add_library(kjudge_options INTERFACE)
target_include_directories(kjudge_options INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
target_include_directories(kjudge_options SYSTEM INTERFACE "$<BUILD_INTERFACE:${KJUDGE_GENERATED}>")
target_compile_features(kjudge_options INTERFACE cxx_std_20)
target_compile_definitions(kjudge_options INTERFACE
  $<BUILD_INTERFACE:KJUDGE_VERSION="${PROJECT_VERSION}">)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${KJUDGE_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed)

# Library headers dominate compile time, so each target is one unit. Names in anonymous namespaces
# must therefore be unique within a target.
option(CMAKE_UNITY_BUILD "Compile each target as one unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 takes the included sources for headers, and misreads absl::InlinedVector's union.
  add_compile_options(-Wno-subobject-linkage -Wno-free-nonheap-object)
  add_link_options(-Wno-free-nonheap-object)
endif()

# A Rank call runs on cold caches after its thread wakes, so its time is the code that it touches.
# Calls into shared libraries skip the PLT, and the daemon is optimised as a whole.
add_compile_options(-fno-plt)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT KJUDGE_SANITIZE)
  option(KJUDGE_LTO "Optimise the daemon at link time" ON)
endif()

# kjudge_optimise_together(PROGRAM LIBRARY...). Other programs link the libraries' ordinary code.
function(kjudge_optimise_together program)
  if(NOT KJUDGE_LTO)
    return()
  endif()
  foreach(library IN LISTS ARGN)
    target_compile_options(${library} PRIVATE -flto -ffat-lto-objects)
  endforeach()
  target_compile_options(${program} PRIVATE -flto)
  get_target_property(options ${program} LINK_OPTIONS)
  list(TRANSFORM options REPLACE "^-fno-lto$" "-flto=auto")
  set_target_properties(${program} PROPERTIES LINK_OPTIONS "${options}")
endfunction()
if(KJUDGE_LTO)
  add_link_options(-fno-lto)
endif()

# kjudge_lint_together(NAME TARGET...) gives clang-tidy the targets' sources as one unit, since each
# unit costs it 20 s in library headers. Call it once all sources are listed.
function(kjudge_lint_together name)
  if(KJUDGE_KERNELS_APART)
    return()
  endif()
  add_library(${name} OBJECT EXCLUDE_FROM_ALL)
  set(paths "")
  foreach(target IN LISTS ARGN)
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cc$")
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${folder}")
      list(APPEND paths "${source}")
    endforeach()
    get_target_property(libraries ${target} LINK_LIBRARIES)
    target_link_libraries(${name} PRIVATE ${libraries})
    target_compile_definitions(${name} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
  list(REMOVE_DUPLICATES paths)
  target_sources(${name} PRIVATE ${paths})
endfunction()
