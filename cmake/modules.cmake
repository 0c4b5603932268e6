# Modules, and the order in which they may use each other.
#
# A module is one folder, without its subfolders, and one static library. It may include the headers
# and call the functions of the modules that it names after USES, and of those that they use. Each
# must have been declared before it, so there can be no circle.

# warmring_module(PATH [NAME TARGET] [USES MODULE...] [LIBRARIES EXTERNAL...])
#
# PATH is a folder, or one header that is a module by itself and no part of its folder's. Unless it
# is given, the name is the path with underscores: store/index is store_index. A main.c is left out.
function(warmring_module path)
  cmake_parse_arguments(PARSE_ARGV 1 module "" NAME "USES;LIBRARIES")
  if(module_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "warmring_module(${path}): unexpected ${module_UNPARSED_ARGUMENTS}")
  endif()
  foreach(used ${module_USES})
    if(NOT TARGET ${used})
      message(FATAL_ERROR "${path} uses ${used}, which is not declared before it")
    endif()
  endforeach()
  if(NOT module_NAME)
    string(REGEX REPLACE "\\.h$" "" module_NAME ${path})
    string(REPLACE / _ module_NAME ${module_NAME})
  endif()

  if(path MATCHES "\\.h$")
    set(sources ${PROJECT_SOURCE_DIR}/${path})
    set_property(GLOBAL APPEND PROPERTY WARMRING_HEADER_MODULES ${sources})
  else()
    file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${path}/*.[ch])
    get_property(taken GLOBAL PROPERTY WARMRING_HEADER_MODULES)
    list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/${path}/main.c ${taken})
  endif()
  add_library(${module_NAME} STATIC ${sources})
  set_target_properties(${module_NAME} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(${module_NAME} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${module_NAME} PUBLIC ${module_USES} ${module_LIBRARIES})
endfunction()

# Sets `result` to the project's own libraries that the target links, directly or not.
function(warmring_modules_below target result)
  set(found "")
  get_property(libraries TARGET ${target} PROPERTY LINK_LIBRARIES)
  foreach(library ${libraries})
    if(TARGET ${library})
      get_property(is_external TARGET ${library} PROPERTY IMPORTED)
      if(NOT is_external)
        warmring_modules_below(${library} below)
        list(APPEND found ${below} ${library})
      endif()
    endif()
  endforeach()
  list(REMOVE_DUPLICATES found)
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Keeps the program from being linked while any of its modules goes against the order. The linker
# would not object, since it resolves a call from any library on its command line.
function(warmring_enforce_order program)
  warmring_modules_below(${program} modules)
  set(manifest "set(root \"${PROJECT_SOURCE_DIR}\")\nset(nm \"${CMAKE_NM}\")\n")
  string(APPEND manifest "set(modules ${modules})\n")
  set(all_sources "")
  foreach(module ${modules})
    warmring_modules_below(${module} below)
    get_property(sources TARGET ${module} PROPERTY SOURCES)
    list(APPEND all_sources ${sources})
    string(APPEND manifest "set(${module}_may_use ${module} ${below})\n"
                           "set(${module}_archive \"$<TARGET_FILE:${module}>\")\n"
                           "set(${module}_sources \"${sources}\")\n")
  endforeach()

  set(stem ${PROJECT_BINARY_DIR}/module_order)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_order.cmake)
  file(GENERATE OUTPUT ${stem}.cmake CONTENT "${manifest}")
  add_custom_command(OUTPUT ${stem}.checked
    COMMAND ${CMAKE_COMMAND} -DMANIFEST=${stem}.cmake -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${stem}.checked
    DEPENDS ${modules} ${all_sources} ${stem}.cmake ${script}
    COMMENT "Checking the order of modules" VERBATIM)
  add_custom_target(module_order DEPENDS ${stem}.checked)
  add_dependencies(${program} module_order)
endfunction()
