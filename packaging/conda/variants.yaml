# CAF's library needs a C library of at least this version.
c_stdlib: [sysroot]
c_stdlib_version: ["2.34"]
c_compiler_version: ["14"]
cxx_compiler_version: ["14"]
