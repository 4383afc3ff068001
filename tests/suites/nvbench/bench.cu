// The program whose output is recorded in this folder. It needs nvbench, and a GPU to run.
// With -DCHANGED it is a later commit: one state is slower, one is added and one throws.

#include <nvbench/nvbench.cuh>

#include <chrono>
#include <stdexcept>
#include <utility>

#ifdef CHANGED
constexpr bool is_changed = true;
#else
constexpr bool is_changed = false;
#endif

__global__ void spin_kernel(double microseconds) {
  const auto start = clock64();
  while (clock64() - start < microseconds * 2000) {}  // at about 2 GHz
}

template <typename T> __global__ void scale_kernel(T *data, long count) {
  const long index = blockIdx.x * long{blockDim.x} + threadIdx.x;
  if (index < count) data[index] *= 3;
}

void spin_for(nvbench::state &state, double microseconds) {
  state.exec([=](nvbench::launch &launch) {
    spin_kernel<<<1, 1, 0, launch.get_stream()>>>(microseconds);
  });
}

void plain(nvbench::state &state) { spin_for(state, 10); }
NVBENCH_BENCH(plain);

template <typename T> void scale(nvbench::state &state, nvbench::type_list<T>) {
  const long count = state.get_int64("Elements");
  T *data;
  NVBENCH_CUDA_CALL(cudaMalloc(&data, count * sizeof(T)));
  NVBENCH_CUDA_CALL(cudaMemset(data, 0, count * sizeof(T)));
  state.exec([=](nvbench::launch &launch) {
    scale_kernel<<<count / 256, 256, 0, launch.get_stream()>>>(data, count);
  });
  NVBENCH_CUDA_CALL(cudaFree(data));
}
using numbers = nvbench::type_list<nvbench::int32_t, nvbench::float64_t>;
NVBENCH_BENCH_TYPES(scale, NVBENCH_TYPE_AXES(numbers))
    .add_int64_power_of_two_axis("Elements", {20, 24});

void spin(nvbench::state &state) {
  const double microseconds = state.get_float64("Duration (us)");
  if (is_changed && microseconds == 50) throw std::runtime_error("the planted error");
  spin_for(state, is_changed && microseconds == 100 ? 115 : microseconds);
}
NVBENCH_BENCH(spin).add_float64_axis(
    "Duration (us)", is_changed ? std::vector<double>{20, 100.0 / 3, 50, 100}
                                : std::vector<double>{100.0 / 3, 50, 100});

// nvbench's command line cannot express the last two values.
void text(nvbench::state &state) { spin_for(state, 10 * state.get_string("Text").size()); }
NVBENCH_BENCH(text).add_string_axis("Text", {"a::b", "{study} x=$y", "a, b [c]", ""});

// Two types have one name, and nvbench would select the first for both.
struct Narrow { char bytes[1]; };
struct Wide { char bytes[3]; };
NVBENCH_DECLARE_TYPE_STRINGS(Narrow, "Bytes", "");
NVBENCH_DECLARE_TYPE_STRINGS(Wide, "Bytes", "");
template <typename T> void sized(nvbench::state &state, nvbench::type_list<T>) {
  spin_for(state, 10 * sizeof(T));
}
using structures = nvbench::type_list<Narrow, Wide>;
NVBENCH_BENCH_TYPES(sized, NVBENCH_TYPE_AXES(structures));

// nvbench would read this name as the index 2.
void first_twin(nvbench::state &state) { spin_for(state, 20); }
void second_twin(nvbench::state &state) { spin_for(state, 40); }
NVBENCH_BENCH(first_twin).set_name("2 of a name");
NVBENCH_BENCH(second_twin).set_name("2 of a name");

void square(nvbench::state &state) {
  if (state.get_int64("Rows") != state.get_int64("Columns")) return state.skip("It is not square.");
  spin_for(state, 10 * state.get_int64("Rows"));
}
NVBENCH_BENCH(square).add_int64_axis("Rows", {1, 2}).add_int64_axis("Columns", {2});

// An illegal address leaves CUDA unusable for the rest of the process.
void faulty(nvbench::state &state) {
  if (state.get_string("Fault") == "address") {
    scale_kernel<int><<<1, 1>>>(nullptr, 1);
    NVBENCH_CUDA_CALL(cudaDeviceSynchronize());
  }
  spin_for(state, 10);
  if (state.get_string("Fault") == "answer") throw std::runtime_error("the answer is wrong");
}
NVBENCH_BENCH(faulty).add_string_axis("Fault", {"answer", "address", "none"});

void host(nvbench::state &state) {
  state.exec(nvbench::exec_tag::no_gpu, [](nvbench::launch &) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (std::chrono::steady_clock::now() < end) {}
  });
}
NVBENCH_BENCH(host).set_is_cpu_only(true);
