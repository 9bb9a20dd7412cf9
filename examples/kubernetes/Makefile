# Made by `stackctl generate makefile`. Change only what is marked `stackctl:keep`;
# `stackctl generate makefile --write Makefile` renews the rest.

# stackctl:keep settings
STACKCTL ?= stackctl
ENV ?=
# stackctl:end

ALL_LAYERS := apps infra k8s
SHORT_NAMES := $(ALL_LAYERS)
APPROVE = $(if $(filter 1,$(AUTO_APPROVE)),--auto-approve)

ifneq ($(ENV),)
export STACKCTL_ENVIRONMENT := $(ENV)
endif

# stackctl runs layers in parallel itself. Goals go one at a time, even under -j.
.NOTPARALLEL:
.DEFAULT_GOAL := help
.PHONY: help check plan drift apply destroy $(SHORT_NAMES)
.PHONY: $(foreach verb,plan apply destroy,$(addprefix $(verb)-,$(ALL_LAYERS)))

help:
	@echo 'make plan | apply | destroy   the whole stack; also check and drift'
	@echo 'make plan-LAYER               one layer and all that it needs'
	@echo 'make apply-LAYER              the same; LAYER alone is short for this'
	@echo 'make destroy-LAYER            one layer'
	@echo
	@echo 'ENV=NAME                      the environment'
	@echo 'AUTO_APPROVE=1                do not ask'
	@echo 'ARGS="-j 4"                   more flags for stackctl'
	@echo
	@echo 'Layers: $(ALL_LAYERS)'

# With exec, a signal from make reaches stackctl and not a shell in between.
check plan drift:
	exec $(STACKCTL) $@ $(ARGS)

apply destroy:
	exec $(STACKCTL) $@ $(APPROVE) $(ARGS)

$(addprefix plan-,$(ALL_LAYERS)): plan-%:
	exec $(STACKCTL) plan $* --with-upstream $(ARGS)

$(addprefix apply-,$(ALL_LAYERS)): apply-%:
	exec $(STACKCTL) apply $* --with-upstream $(APPROVE) $(ARGS)

$(addprefix destroy-,$(ALL_LAYERS)): destroy-%:
	exec $(STACKCTL) destroy $* $(APPROVE) $(ARGS)

$(SHORT_NAMES): %: apply-%

# stackctl:keep targets
# stackctl:end
