locfs_sources += files('ancestors.c', 'aws_keys.c', 'backend.c', 'check.c', 'file.c', 'hadoop_web.c', 'hdfs.c',
  'http.c', 'kms.c', 'libcurl.c', 's3.c', 's3_xml.c', 'source.c', 'web.c', 'webhdfs.c')
# libcurl is loaded when it is first needed.
locfs_deps += [curl.partial_dependency(compile_args: true, includes: true), jansson]
