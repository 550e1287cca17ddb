- name: envharness
  _target_: envharness.adapters.verl.EnvHarnessLoop
