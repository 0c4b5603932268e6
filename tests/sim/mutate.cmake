# Copies SOURCE to PATCHED with TEXT, which must occur exactly once, changed to REPLACEMENT.
file(READ ${SOURCE} content)
string(FIND "${content}" "${TEXT}" first)
string(FIND "${content}" "${TEXT}" last REVERSE)
if(first EQUAL -1 OR NOT first EQUAL last)
  message(FATAL_ERROR "${SOURCE} no longer has this exactly once, so update its mutant in "
                      "tests/sim/*_mutants.cmake: ${TEXT}")
endif()
string(REPLACE "${TEXT}" "${REPLACEMENT}" content "${content}")
file(WRITE ${PATCHED} "${content}")
