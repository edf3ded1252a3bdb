add_library(kjudge_store eviction.cc facts.cc index.cc ledger.cc sharing_index.cc)
target_link_libraries(kjudge_store PUBLIC kjudge_core absl::node_hash_set)

add_library(kjudge_sqlite
  sqlite/database.cc
  sqlite/migrations.cc
  sqlite/sqlite_store.cc
  sqlite/store_file.cc)
target_link_libraries(kjudge_sqlite PUBLIC kjudge_core PRIVATE SQLite::SQLite3)
