# The runs of `make faults`, one for each seed. They are apart so that they can run side by side.
# Odd seeds send the jobs of canaryq's own table through the loop, and even seeds those of the adopted one.
SEEDS := 1 2 3 4 5 6 7 8
EACH := 250
TIMEOUT := 40m

.PHONY: all $(SEEDS)
all: $(SEEDS)

1 2: FLAGS := -outage 3m
3 4: FLAGS := -replace-all
5 6: FLAGS := -limits=false
2 4 6 8: export CANARYQ_POSTGRES_BIN := $(or $(OTHER_POSTGRES_BIN),$(CANARYQ_POSTGRES_BIN))

$(SEEDS):
	cd internal/e2e && ../../bin/faults/e2e.test -test.v -test.run NothingIsLost -test.timeout $(TIMEOUT) \
		-faults $(EACH) -seed $@ $(FLAGS) >../../bin/faults/$@.log 2>&1
