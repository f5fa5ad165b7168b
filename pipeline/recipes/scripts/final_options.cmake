# Writes the value that each option named in ROCM_PIPELINE_OPTIONS has when configuring ends, and whether it was read.
# CMakeCache.txt cannot show either: set() and cmake_dependent_option() hide a cached value without changing it.
include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.19 OR NOT DEFINED ENV{ROCM_PIPELINE_OPTIONS})
  return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.19)

function(_rocm_pipeline_on_access _rocm_pipeline_name _rocm_pipeline_access)
  if(_rocm_pipeline_access STREQUAL "READ_ACCESS")
    set_property(GLOBAL PROPERTY "_rocm_pipeline_read_${_rocm_pipeline_name}" read)
  endif()
endfunction()

function(_rocm_pipeline_watch)
  foreach(_rocm_pipeline_option $ENV{ROCM_PIPELINE_OPTIONS})
    variable_watch(${_rocm_pipeline_option} _rocm_pipeline_on_access)
  endforeach()
endfunction()

function(_rocm_pipeline_write)
  file(WRITE "${CMAKE_BINARY_DIR}/final-options.tsv" "")
  foreach(_rocm_pipeline_option $ENV{ROCM_PIPELINE_OPTIONS})
    get_property(_rocm_pipeline_read GLOBAL PROPERTY "_rocm_pipeline_read_${_rocm_pipeline_option}")
    if(DEFINED ${_rocm_pipeline_option})
      string(REPLACE "\n" " " _rocm_pipeline_value "${${_rocm_pipeline_option}}")
      file(APPEND "${CMAKE_BINARY_DIR}/final-options.tsv"
        "${_rocm_pipeline_option}\t${_rocm_pipeline_read}\t${_rocm_pipeline_value}\n")
    endif()
  endforeach()
endfunction()

_rocm_pipeline_watch()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _rocm_pipeline_write)
cmake_policy(POP)
