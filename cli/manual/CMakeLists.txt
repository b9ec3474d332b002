target_sources(evpack_command PRIVATE manual.cc completions.cc)
