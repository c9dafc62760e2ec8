// Two PluggableDevices of type GPU. Their streams do all work at once, so events are always
// complete.
#include <cstdlib>
#include <cstring>

#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
#include "tests/gpu_standin/memory.h"

namespace {

using Device = const SP_Device*;
using Memory = SP_DeviceMemoryBase*;
using ConstMemory = const SP_DeviceMemoryBase*;

constexpr auto kNothing = [](auto...) {};
char handle;  // Of every stream and event.

void Transfer(void* to, const void* from, uint64_t bytes) {
  const standin::Access access;
  memmove(to, from, bytes);
}

void SetMemory(SP_StreamExecutor& e) {
  e.allocate = [](Device, uint64_t bytes, int64_t, Memory memory) {
    *memory = {SP_DEVICE_MEMORY_BASE_STRUCT_SIZE, nullptr, standin::Allocate(bytes), bytes, 0};
  };
  e.deallocate = kNothing;
  e.host_memory_allocate = [](Device, uint64_t bytes) {
    return aligned_alloc(256, (bytes + 255) / 256 * 256);
  };
  e.host_memory_deallocate = [](Device, void* memory) { free(memory); };
  e.get_allocator_stats = [](Device, SP_AllocatorStats*) -> TF_Bool { return false; };
  e.device_memory_usage = [](Device, int64_t* free, int64_t* total) -> TF_Bool {
    *free = *total = standin::kBytes;
    return true;
  };
  e.memcpy_dtoh = [](Device, SP_Stream, void* to, ConstMemory from, uint64_t bytes, TF_Status*) {
    ++standin::counts[standin::kToHost];
    Transfer(to, from->opaque, bytes);
  };
  e.memcpy_htod = [](Device, SP_Stream, Memory to, const void* from, uint64_t bytes, TF_Status*) {
    ++standin::counts[standin::kToDevice];
    Transfer(to->opaque, from, bytes);
  };
  e.memcpy_dtod = [](Device, SP_Stream, Memory to, ConstMemory from, uint64_t bytes, TF_Status*) {
    Transfer(to->opaque, from->opaque, bytes);
  };
  // TensorFlow requires these, but no test reaches them.
  const auto unused = [](auto...) { abort(); };
  e.sync_memcpy_dtoh = unused;
  e.sync_memcpy_htod = unused;
  e.sync_memcpy_dtod = unused;
  e.mem_zero = unused;
  e.memset = unused;
  e.memset32 = unused;
}

void SetStreams(SP_StreamExecutor& e) {
  e.create_stream = [](Device, SP_Stream* stream, TF_Status*) { *stream = SP_Stream(&handle); };
  e.create_event = [](Device, SP_Event* event, TF_Status*) { *event = SP_Event(&handle); };
  e.get_event_status = [](Device, SP_Event) { return SE_EVENT_COMPLETE; };
  e.host_callback = [](Device, SP_Stream, SE_StatusCallbackFn call, void* argument) -> TF_Bool {
    TF_Status* status = TF_NewStatus();
    call(argument, status);
    TF_DeleteStatus(status);
    return true;
  };
  e.destroy_stream = kNothing;
  e.create_stream_dependency = kNothing;
  e.get_stream_status = kNothing;
  e.destroy_event = kNothing;
  e.record_event = kNothing;
  e.wait_for_event = kNothing;
  e.create_timer = kNothing;
  e.destroy_timer = kNothing;
  e.start_timer = kNothing;
  e.stop_timer = kNothing;
  e.block_host_for_event = kNothing;
  e.synchronize_all_activity = kNothing;
}

}  // namespace

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status*) {
  *params->platform = {SP_PLATFORM_STRUCT_SIZE, nullptr, "STANDIN", "GPU", false, true, true};
  SP_PlatformFns& f = *params->platform_fns;
  f.struct_size = SP_PLATFORM_FNS_STRUCT_SIZE;
  f.get_device_count = [](const SP_Platform*, int* count, TF_Status*) { *count = 2; };
  f.create_device = [](const SP_Platform*, SE_CreateDeviceParams* given, TF_Status*) {
    *given->device = {SP_DEVICE_STRUCT_SIZE, nullptr, given->ordinal, &handle, "stand-in"};
  };
  f.create_device_fns = [](const SP_Platform*, SE_CreateDeviceFnsParams* given, TF_Status*) {
    given->device_fns->struct_size = SP_DEVICE_FNS_STRUCT_SIZE;
  };
  f.create_stream_executor = [](const SP_Platform*, SE_CreateStreamExecutorParams* given,
                                TF_Status*) {
    given->stream_executor->struct_size = SP_STREAMEXECUTOR_STRUCT_SIZE;
    SetMemory(*given->stream_executor);
    SetStreams(*given->stream_executor);
  };
  f.create_timer_fns = [](const SP_Platform*, SP_TimerFns* timer, TF_Status*) {
    timer->nanoseconds = [](SP_Timer) -> uint64_t { return 0; };
  };
  f.destroy_device = kNothing;
  f.destroy_device_fns = kNothing;
  f.destroy_stream_executor = kNothing;
  f.destroy_timer_fns = kNothing;
  params->destroy_platform = kNothing;
  params->destroy_platform_fns = kNothing;
}

extern "C" void TF_InitKernel() {}
