evpack_library(base fmt::fmt)
evpack_tests(base)
