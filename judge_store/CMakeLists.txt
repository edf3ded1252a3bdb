file(GLOB sources CONFIGURE_DEPENDS *.cc archive/*.cc)
add_library(kjudge_store ${sources})
target_link_libraries(kjudge_store PUBLIC kjudge_core absl::node_hash_set
  PRIVATE nlohmann_json::nlohmann_json)

file(GLOB sources CONFIGURE_DEPENDS postgres/*.cc sqlite/*.cc)
add_library(kjudge_databases ${sources})
target_link_libraries(kjudge_databases PUBLIC kjudge_core PRIVATE PostgreSQL::PostgreSQL SQLite::SQLite3)
kjudge_lint_together(kjudge_store_lint kjudge_store kjudge_databases)
