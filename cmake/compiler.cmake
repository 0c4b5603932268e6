if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(WARMRING_TESTS "Build the tests" OFF)
option(WARMRING_FUZZ "Instrument for libFuzzer and build the fuzzers (needs clang)" OFF)
option(WARMRING_WERROR "Treat warnings as errors" OFF)
set(WARMRING_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wundef
                    -Wstrict-prototypes -Wmissing-prototypes -Wimplicit-fallthrough)
if(WARMRING_WERROR)
  add_compile_options(-Werror)
endif()

if(WARMRING_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()
if(WARMRING_SANITIZE)
  set(CMAKE_C_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${WARMRING_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WARMRING_SANITIZE})
  return()
endif()

# Uses those of the flags that the compiler has for this processor.
include(CheckCCompilerFlag)
function(warmring_use_flags)
  foreach(flag ${ARGN})
    string(MAKE_C_IDENTIFIER HAS${flag} supported)
    check_c_compiler_flag(${flag} ${supported})
    if(${supported})
      add_compile_options(${flag})
    endif()
  endforeach()
endfunction()

# Hardening.
add_compile_options(-fPIE -fstack-protector-strong -fstack-clash-protection
                    "$<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE;-D_FORTIFY_SOURCE=2>")
add_link_options(-pie LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed)
warmring_use_flags(-fcf-protection=full -mbranch-protection=standard)

# Link-time optimisation, except where it would be repeated for each test program.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT WARMRING_TESTS)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)

  # GCC would copy keys with a string instruction, which takes longer to start than a call to finish.
  warmring_use_flags(-fno-plt -mstringop-strategy=libcall)
endif()
