# cmake -DSOURCE=TREE -DSTAGE=FOLDER -P StageHeaders.cmake copies the headers of each api/ folder to FOLDER/foveal, and
# those that they include to folders below it. Their includes gain "foveal/", so they collide with none of a program's.
cmake_minimum_required(VERSION 4.4)

file(GLOB waiting RELATIVE ${SOURCE} ${SOURCE}/core/api/*.hpp ${SOURCE}/ops/api/*.hpp)
set(done)
while(waiting)
  list(POP_FRONT waiting header)
  if(header IN_LIST done)
    continue()
  endif()
  list(APPEND done ${header})

  file(READ ${SOURCE}/${header} text)
  string(REGEX MATCHALL "#include \"[^\"]+" included "${text}")
  list(TRANSFORM included REPLACE "#include \"" "")
  list(APPEND waiting ${included})

  string(REGEX REPLACE "#include \"((core|ops)/api/)?" "#include \"foveal/" text "${text}")
  string(REGEX REPLACE "^(core|ops)/api/" "" staged ${header})
  set(before)
  if(EXISTS ${STAGE}/foveal/${staged})
    file(READ ${STAGE}/foveal/${staged} before)
  endif()
  if(NOT "${text}" STREQUAL "${before}")
    file(WRITE ${STAGE}/foveal/${staged} "${text}")
  endif()
endwhile()
