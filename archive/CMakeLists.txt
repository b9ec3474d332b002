evpack_library(archive evpack_format)
evpack_batch(evpack_archive)
