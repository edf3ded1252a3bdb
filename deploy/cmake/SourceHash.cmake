# cmake -DROOT=DIR -DSOURCE=kernels/cpu/x.cc -DFLAGS="..." -DOUTPUT=FILE -P SourceHash.cmake
#
# Hashes a kernel's file, the project headers that it includes, and its code-generation flags.
# Where such a header is in the kernel's own folder or below, the source file beside it counts
# too, because that code runs in the kernel. No path enters the hash.
#
# -DSETTINGS=FILE is a script that sets FLAGS, and INCLUDES: more folders with project headers.
cmake_minimum_required(VERSION 3.25)
if(SETTINGS)
  include("${SETTINGS}")
endif()

# The project's files that FILE includes, by their paths from ROOT.
function(included_by file result)
  set(directive "\n[ \t]*#[ \t]*include[ \t]*[\"<]([^\">]+)[\">]")
  file(READ "${ROOT}/${file}" text)
  string(REGEX MATCHALL "${directive}" lines "\n${text}")
  cmake_path(GET file PARENT_PATH beside)
  set(found "")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "${directive}" "\\1" name "${line}")
    foreach(folder "${ROOT}/${beside}" ${INCLUDES} "${ROOT}")
      set(path "${folder}/${name}")
      if(EXISTS "${path}" AND NOT IS_DIRECTORY "${path}")
        file(RELATIVE_PATH path "${ROOT}" "${path}")
        list(APPEND found "${path}")
        break()
      endif()
    endforeach()
  endforeach()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

cmake_path(GET SOURCE PARENT_PATH folder)
set(pending "${SOURCE}")
set(files "")
while(pending)
  list(POP_FRONT pending file)
  if(file IN_LIST files OR NOT EXISTS "${ROOT}/${file}")
    continue()
  endif()
  list(APPEND files "${file}")
  included_by("${file}" includes)
  list(APPEND pending ${includes})
  cmake_path(IS_PREFIX folder "${file}" in_folder)
  if(in_folder)
    cmake_path(REMOVE_EXTENSION file LAST_ONLY OUTPUT_VARIABLE stem)
    list(APPEND pending "${stem}.cc" "${stem}.cpp" "${stem}.cu")
  endif()
endwhile()

# Warnings, debug information and anything that names a path generate no different code.
separate_arguments(parts UNIX_COMMAND "${FLAGS}")
list(FILTER parts EXCLUDE REGEX "^-[WgI]|^-fdiagnostics|/")
set(dependencies "")
foreach(file IN LISTS files)
  file(SHA256 "${ROOT}/${file}" digest)
  list(APPEND parts "${digest}")
  string(REPLACE " " "\\ " escaped "${ROOT}/${file}")
  string(APPEND dependencies " ${escaped}")
endforeach()
string(SHA256 digest "${parts}")
string(SUBSTRING "${digest}" 0 16 digest)

cmake_path(GET SOURCE STEM stem)
string(REGEX MATCHALL "[A-Za-z0-9]+" words "${stem}")
set(name "")
foreach(word IN LISTS words)
  string(SUBSTRING "${word}" 0 1 initial)
  string(SUBSTRING "${word}" 1 -1 rest)
  string(TOUPPER "${initial}" initial)
  string(APPEND name "${initial}${rest}")
endforeach()

file(WRITE "${OUTPUT}" "#pragma once
#include <cstdint>
namespace kjudge {
inline constexpr uint64_t k${name}SourceHash = 0x${digest};
}
")
string(REPLACE " " "\\ " escaped "${OUTPUT}")
file(WRITE "${OUTPUT}.d" "${escaped}:${dependencies}\n")
