// segment pipeline.engine FRAME.ppm MASK.pgm
#include <NvInfer.h>
#include <NvInferPlugin.h>
#include <cuda_runtime_api.h>

#include <iterator>
#include <map>
#include <memory>

#include "../ppm.hpp"

namespace {

struct Logger : nvinfer1::ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kWARNING) std::cerr << message << '\n';
  }
} logger;

void require(bool ok, const std::string& problem) {
  if (!ok) throw std::runtime_error(problem);
}

void cuda(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: segment pipeline.engine FRAME.ppm MASK.pgm\n";
    return 2;
  }
  std::ifstream file(argv[1], std::ios::binary);
  std::vector<char> plan(std::istreambuf_iterator<char>(file), {});
  initLibNvInferPlugins(&logger, "");
  std::unique_ptr<nvinfer1::IRuntime> runtime(nvinfer1::createInferRuntime(logger));
  require(runtime != nullptr, "TensorRT did not start");
  std::unique_ptr<nvinfer1::ICudaEngine> engine(
      runtime->deserializeCudaEngine(plan.data(), plan.size()));
  require(engine != nullptr, "the engine did not load; build it on this device");
  std::unique_ptr<nvinfer1::IExecutionContext> context(engine->createExecutionContext());
  require(context != nullptr, "no execution context");

  Frame frame = read_ppm(argv[2]);
  require(context->setInputShape("frame", nvinfer1::Dims3(frame.height, frame.width, 3)),
          "the engine was built for another frame size");
  std::map<std::string, std::shared_ptr<void>> buffers;
  for (int index = 0; index < engine->getNbIOTensors(); ++index) {
    const char* name = engine->getIOTensorName(index);
    size_t size = engine->getTensorDataType(name) == nvinfer1::DataType::kUINT8 ? 1 : 4;
    const auto shape = context->getTensorShape(name);
    for (int axis = 0; axis < shape.nbDims; ++axis) size *= shape.d[axis];
    void* address = nullptr;
    cuda(cudaMalloc(&address, size));
    buffers[name].reset(address, cudaFree);
    require(context->setTensorAddress(name, address), "a tensor could not be bound");
  }
  cudaStream_t stream;
  cuda(cudaStreamCreate(&stream));

  // From here on, once for each frame.
  std::vector<uint8_t> mask(frame.height * frame.width), flags(5);
  auto copy = [stream](void* to, const void* from, size_t size) {
    cuda(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream));
  };
  copy(buffers.at("frame").get(), frame.rgb.data(), frame.rgb.size());
  require(context->enqueueV3(stream), "the engine did not run");
  copy(mask.data(), buffers.at("mask").get(), mask.size());
  copy(flags.data(), buffers.at("flags").get(), flags.size());
  cuda(cudaStreamSynchronize(stream));
  write_pgm(argv[3], mask.data(), frame);

  cuda(cudaStreamDestroy(stream));
  return report(flags.data());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
