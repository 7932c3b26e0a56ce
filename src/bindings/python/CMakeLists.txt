find_package(Python 3.13 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 2.12 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(ttlstore-python NOMINSIZE STABLE_ABI FREE_THREADED NB_SUPPRESS_WARNINGS ${sources})
get_target_property(runtime ttlstore-python LINK_LIBRARIES)
list(FILTER runtime INCLUDE REGEX "^nanobind")
set_target_properties(${runtime} PROPERTIES COMPILE_OPTIONS "-w;-fno-strict-aliasing" UNITY_BUILD OFF)
target_link_libraries(ttlstore-python PRIVATE ttlstore-bindings-common)
set_target_properties(ttlstore-python PROPERTIES OUTPUT_NAME _native)

install(TARGETS ttlstore-python LIBRARY DESTINATION ttlstore COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ttlstore DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
