# Defines Tutti::mpi, which compiles `source` against the MPI that the calling project finds. Sets
# Tutti_mpi_FOUND, and if that is false, Tutti_mpi_NOT_FOUND_MESSAGE. Further arguments go to add_library.
function(_tutti_add_mpi source)
  set(Tutti_mpi_FOUND TRUE PARENT_SCOPE)
  if(TARGET Tutti::mpi)
    return()
  endif()

  set(languages "")
  foreach(language C CXX)
    if(CMAKE_${language}_COMPILER_LOADED)
      list(APPEND languages ${language})
    endif()
  endforeach()
  if(languages)
    find_package(MPI 3.0 QUIET COMPONENTS ${languages})
  endif()
  if(NOT languages OR NOT MPI_FOUND)
    set(Tutti_mpi_FOUND FALSE PARENT_SCOPE)
    set(Tutti_mpi_NOT_FOUND_MESSAGE
      "no MPI 3.0 or later was found for C or C++; install one (Debian: libmpich-dev), or set MPI_HOME" PARENT_SCOPE)
    return()
  endif()

  # A project may look Tutti up in several folders, and the library is built once.
  if(NOT TARGET tutti_mpi)
    list(GET languages 0 language)
    list(TRANSFORM languages PREPEND MPI::MPI_ OUTPUT_VARIABLE libraries)
    add_library(tutti_mpi STATIC EXCLUDE_FROM_ALL "${source}")
    set_source_files_properties("${source}" PROPERTIES LANGUAGE ${language})
    set_target_properties(tutti_mpi PROPERTIES POSITION_INDEPENDENT_CODE ON C_STANDARD 99)
    target_link_libraries(tutti_mpi PUBLIC Tutti::tutti ${libraries})
  endif()
  # Imported, so that a project which exports its own targets need not export this one.
  add_library(Tutti::mpi INTERFACE IMPORTED ${ARGN})
  set_target_properties(Tutti::mpi PROPERTIES INTERFACE_LINK_LIBRARIES tutti_mpi)
endfunction()
