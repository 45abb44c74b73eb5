tracker_deps = [proto, lmdb, isal]
tracker = declare_dependency(dependencies: tracker_deps,
  link_with: static_library('tracker', 'db.c', 'records.c', 'tracker.c', dependencies: tracker_deps))
