# Builds a small project of three modules in WORK, and then each way of going against their order.
cmake_minimum_required(VERSION 3.22)
cmake_path(SET modules NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../cmake/modules.cmake)
set(source ${WORK}/source)
file(REMOVE_RECURSE ${WORK})

file(WRITE ${source}/CMakeLists.txt "cmake_minimum_required(VERSION 3.22)
project(sample C)
include(\"${modules}\")
warmring_module(top/types.h)
warmring_module(top/low USES top_types)
warmring_module(side USES top_low)
warmring_module(top USES side)
add_executable(program top/main.c)
target_link_libraries(program PRIVATE top)
warmring_enforce_order(program)\n")
file(WRITE ${source}/stray.h "")
file(WRITE ${source}/top/types.h "typedef int number;\n")
file(WRITE ${source}/side/side.h "int side(void);\n")
file(WRITE ${source}/side/side.c "int side(void) { return 0; }\n")
file(WRITE ${source}/top/top.h "int top(void);\n")
file(WRITE ${source}/top/top.c "int level, low(void), side(void);
int top(void) { return low() + side(); }\n")
file(WRITE ${source}/top/main.c "#include \"top/top.h\"\nint main(void) { return top(); }\n")

# Builds with this first line and this result in the lowest module. An empty `refusal` is success.
function(expect refusal first_line result)
  file(WRITE ${source}/top/low/low.c "${first_line}\nint low(void) { return ${result}; }\n")
  file(GLOB_RECURSE outdated ${WORK}/build/low.c.o ${WORK}/build/*.checked)
  file(REMOVE ${outdated} ${WORK}/build/program) # file times may be too coarse to show the change
  execute_process(COMMAND ${CMAKE_COMMAND} --build ${WORK}/build RESULT_VARIABLE failed
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(refusal STREQUAL "" AND failed)
    message(FATAL_ERROR "'${first_line}' was refused:\n${output}")
  elseif(refusal AND (NOT failed OR NOT output MATCHES "${refusal}"))
    message(FATAL_ERROR "'${first_line}' was not refused with '${refusal}':\n${output}")
  endif()
endfunction()

# With link-time optimisation, as in a release, the libraries hold no machine code.
file(WRITE ${source}/top/low/low.c "")
foreach(optimises_at_link OFF ON)
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${source} -B ${WORK}/build -G ${GENERATOR}
                          -DCMAKE_C_COMPILER=${COMPILER}
                          -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=${optimises_at_link}
                  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  expect("" "#include \"top/types.h\"\n#include <stddef.h>" 0)
  expect("symbol top, but module top_low may not use top" "int top(void);" "top()")
  expect("symbol level, but module top_low may not use top" "extern int level;" level)
endforeach()
expect("top/low/low.c includes top/top.h, but" "#include \"top/top.h\"" 0)
expect("includes ../top.h, but module top_low may not use top" "#include \"../top.h\"" 0)
expect("includes side/side.h, but module top_low may not use side" "# include <side/side.h>" 0)
expect("includes stray.h, which is in no module" "#include \"stray.h\"" 0)
