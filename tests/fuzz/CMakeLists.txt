add_library(kjudge_fuzzed_parsers parsers.cc)
target_link_libraries(kjudge_fuzzed_parsers PUBLIC kjudge_formats kjudge_npy kjudge_ranking kjudge_store)

# Only tests/fuzz/run links it, with Clang.
add_library(kjudge_fuzz_entry OBJECT EXCLUDE_FROM_ALL entry.cc)
target_link_libraries(kjudge_fuzz_entry PUBLIC kjudge_fuzzed_parsers)
if(KJUDGE_SANITIZE MATCHES fuzzer)
  add_executable(kjudge-fuzz)
  target_link_libraries(kjudge-fuzz PRIVATE kjudge_fuzz_entry -fsanitize=fuzzer)
endif()
