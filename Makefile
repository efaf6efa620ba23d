# A front for the CMake presets that first installs what is missing. See docs/building.md.
#
#   make         builds build/bin/foveal
#   make test    builds and runs the tests
#   make demo    runs apps/pipelines/demo.yaml on five photos
#   make clean   removes what was compiled

# The prefix of an installed Kokkos: CUDA, HIP or any other. Without one, set-up builds an OpenMP Kokkos.
KOKKOS_ROOT ?=
# The prefix of an installed ONNX Runtime. Without one, set-up installs it where it can.
ONNXRUNTIME_ROOT ?=
BUILD_DIR ?= build
CMAKE_ARGS ?=

.PHONY: foveal test demo configure clean

foveal: configure
	cmake --build "$(BUILD_DIR)" --target foveal_command

test: configure
	cmake --build "$(BUILD_DIR)"
	ctest --test-dir "$(BUILD_DIR)" --verbose --no-tests=error

demo: foveal
	@bash cmake/setup/photos.sh
	"$(BUILD_DIR)/bin/foveal" run apps/pipelines/demo.yaml output="$(BUILD_DIR)/demo" --overwrite
	@echo "The results are in $(BUILD_DIR)/demo: one .npy file for each photo in .deps/photos."

configure:
	@bash cmake/setup/packages.sh
	@$(if $(KOKKOS_ROOT),,bash cmake/setup/kokkos.sh openmp)
	@$(if $(ONNXRUNTIME_ROOT),,bash cmake/setup/onnxruntime.sh || echo "set-up: going on without ONNX Runtime")
	cmake --preset default -B "$(BUILD_DIR)" $(if $(KOKKOS_ROOT),-DKokkos_ROOT:PATH="$(KOKKOS_ROOT)") \
	  $(if $(ONNXRUNTIME_ROOT),-DONNXRuntime_ROOT:PATH="$(ONNXRUNTIME_ROOT)") $(CMAKE_ARGS)

clean:
	cmake --build "$(BUILD_DIR)" --target clean

.NOTPARALLEL:
