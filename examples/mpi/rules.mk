# The example that needs MPI, which `make` alone leaves out. Included by the Makefile.

MPICC ?= mpicc

test-programs: $(BUILD)/examples/mpi/heat
$(BUILD)/examples/mpi/heat: private override CC := $(MPICC)
