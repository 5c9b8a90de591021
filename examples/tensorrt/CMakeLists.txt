cmake_minimum_required(VERSION 3.18)
project(segment CXX)

find_package(CUDAToolkit REQUIRED)
find_path(TENSORRT_INCLUDE NvInfer.h REQUIRED)
find_library(TENSORRT_LIBRARY nvinfer REQUIRED)
find_library(TENSORRT_PLUGINS nvinfer_plugin REQUIRED)

add_executable(segment segment.cpp)
target_compile_features(segment PRIVATE cxx_std_17)
target_include_directories(segment PRIVATE ${TENSORRT_INCLUDE})
target_link_libraries(segment PRIVATE ${TENSORRT_LIBRARY} ${TENSORRT_PLUGINS} CUDA::cudart)
