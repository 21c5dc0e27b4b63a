// Tells autograd, in this process only, that cuda:0 has a context, so that it never asks the driver.
#include <ATen/detail/CUDAHooksInterface.h>

#include <new>

struct Hooks : at::CUDAHooksInterface {
  bool isBuilt() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  void init() const override {}
};

extern "C" void install() { new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks(); }
