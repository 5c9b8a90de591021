// segment PIPELINE.onnx FRAME.ppm MASK.pgm
#include <onnxruntime_cxx_api.h>

#include <filesystem>

#include "../ppm.hpp"

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: segment PIPELINE.onnx FRAME.ppm MASK.pgm\n";
    return 2;
  }
  Ort::Env env;
  env.DisableTelemetryEvents();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2);  // left at 0, it pins threads to cores that may be forbidden
  Ort::Session session(env, std::filesystem::path(argv[1]).c_str(), options);

  // From here on, once for each frame.
  Frame frame = read_ppm(argv[2]);
  const int64_t shape[] = {frame.height, frame.width, 3};
  auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  auto input = Ort::Value::CreateTensor(memory, frame.rgb.data(), frame.rgb.size(), shape, 3);
  const char *inputs[] = {"frame"}, *outputs[] = {"mask", "flags"};
  auto results = session.Run(Ort::RunOptions{}, inputs, &input, 1, outputs, 2);
  write_pgm(argv[3], results[0].GetTensorData<uint8_t>(), frame);
  return report(results[1].GetTensorData<uint8_t>());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
