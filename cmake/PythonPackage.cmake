# Stages the Python package and its bootstrap where `collwatch run` looks for them.
set(COLLWATCH_PYTHON_DIR ${PROJECT_BINARY_DIR}/lib/collwatch/python)
file(GLOB_RECURSE python_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python
     ${PROJECT_SOURCE_DIR}/python/*.py ${PROJECT_SOURCE_DIR}/python/py.typed)

set(staged_files)
foreach(file IN LISTS python_files)
  add_custom_command(OUTPUT ${COLLWATCH_PYTHON_DIR}/${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/python/${file} ${COLLWATCH_PYTHON_DIR}/${file}
    DEPENDS ${PROJECT_SOURCE_DIR}/python/${file}
    COMMENT "Staging ${file}"
    VERBATIM)
  list(APPEND staged_files ${COLLWATCH_PYTHON_DIR}/${file})
endforeach()
add_custom_target(collwatch_python ALL DEPENDS ${staged_files})
