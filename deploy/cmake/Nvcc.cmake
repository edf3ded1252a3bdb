# nvcc runs as a plain command. CMake 3.25 does not know CUDA C++20, and clang-tidy must not find
# nvcc's command lines among the others.
# The kernels need nothing newer than sm_80, so one PTX serves every target, and later GPUs too.
set(KJUDGE_NVCC_FLAGS -std=c++20 -O2 --expt-relaxed-constexpr
  --gpu-architecture=compute_80 --gpu-code=sm_80,sm_90,compute_80)
# Not part of the kernels' revisions: it is the same PTX, which these GPUs' drivers would otherwise
# assemble at each first start.
set(KJUDGE_NVCC_BLACKWELL
  --generate-code=arch=compute_80,code=sm_100 --generate-code=arch=compute_80,code=sm_120)

# kjudge_nvcc_sources(TARGET FILE...) compiles .cu files into a shared module.
function(kjudge_nvcc_sources target)
  set(host_flags -fPIC,-fvisibility=hidden,-Wall,-Wextra,-Wno-missing-field-initializers)
  if(KJUDGE_WERROR)
    set(werror --Werror=all-warnings -Xcompiler=-Werror)
  endif()
  foreach(source IN LISTS ARGN)
    string(MAKE_C_IDENTIFIER "${source}" name)
    set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.o")
    add_custom_command(
      OUTPUT "${object}"
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} "${CUDAToolkit_NVCC_EXECUTABLE}" ${KJUDGE_NVCC_FLAGS}
              ${KJUDGE_NVCC_BLACKWELL}
              -ccbin "${CMAKE_CXX_COMPILER}" -Xcompiler=${host_flags} ${werror}
              "-I${PROJECT_SOURCE_DIR}" -MD -MF "${object}.d" -MT "${object}"
              -c "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${object}"
      DEPENDS "${source}"
      DEPFILE "${object}.d"
      COMMENT "Building CUDA object ${source}"
      VERBATIM)
    target_sources(${target} PRIVATE "${object}")
  endforeach()
endfunction()
