option(KJUDGE_VULKAN "Build the Vulkan backend where glslc and the Vulkan headers are found" ON)
if(NOT KJUDGE_VULKAN)
  message(STATUS "Vulkan backend: left out, since KJUDGE_VULKAN is off")
  return()
endif()
find_program(KJUDGE_GLSLC glslc HINTS "$ENV{VULKAN_SDK}/bin")
find_path(KJUDGE_VULKAN_HEADERS vulkan/vulkan_core.h HINTS "$ENV{VULKAN_SDK}/include")
if(NOT KJUDGE_GLSLC OR NOT KJUDGE_VULKAN_HEADERS)
  message(STATUS "Vulkan backend: left out, since it needs glslc and the Vulkan headers")
  return()
endif()
message(STATUS "Vulkan backend: built with ${KJUDGE_GLSLC}")

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kjudge_vulkan STATIC ${sources})
target_include_directories(kjudge_vulkan SYSTEM PRIVATE "${KJUDGE_VULKAN_HEADERS}")
target_link_libraries(kjudge_vulkan PUBLIC kjudge_runtime PRIVATE ${CMAKE_DL_LIBS})
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" glsl_*.cc)
kjudge_kernel_sources(kjudge_vulkan ${kernels})

# Compiles shaders/FILE.comp with and without narrow storage, and defines kNAMEShader in
# shaders/FILE.spirv.h. Drivers optimise once they know the specialisation constants.
function(kjudge_shader file name)
  set(stem "kernels/vulkan/shaders/${file}")
  configure_file(shaders/spirv.h.in "${KJUDGE_GENERATED}/${stem}.spirv.h" @ONLY)
  foreach(narrow 0 1)
    set(words "${KJUDGE_GENERATED}/${stem}.${narrow}.inc")
    add_custom_command(
      OUTPUT "${words}"
      COMMAND "${KJUDGE_GLSLC}" --target-env=vulkan1.2 -Werror -mfmt=num -DNARROW_STORAGE=${narrow}
              -I "${PROJECT_SOURCE_DIR}" -MD -MF "${words}.d" -o "${words}"
              "${PROJECT_SOURCE_DIR}/${stem}.comp"
      DEPENDS "shaders/${file}.comp"
      DEPFILE "${words}.d"
      COMMENT "Compiling ${stem}.comp"
      VERBATIM)
    target_sources(kjudge_vulkan PRIVATE "${words}")
  endforeach()
endfunction()

kjudge_shader(attention Attention)
kjudge_shader(binary Binary)
kjudge_shader(compare Compare)
kjudge_shader(conv_dots ConvDots)
kjudge_shader(conv_tiles ConvTiles)
kjudge_shader(matmul_dots MatmulDots)
kjudge_shader(matmul_tiles MatmulTiles)
kjudge_shader(move Move)
kjudge_shader(multiply_adds MultiplyAdds)
kjudge_shader(reduce Reduce)
kjudge_shader(rows Rows)
kjudge_shader(transcendental Transcendental)
kjudge_shader(unary Unary)
