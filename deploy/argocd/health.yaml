# A patch for the ConfigMap argocd-cm. Argo CD knows the health of a custom kind only from such a script.
data:
  resource.customizations.health.epilogue.dev_Rule: &script |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready, conditions.Stalled or {}
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "the host has not read this version yet"}
    elseif ready.reason == "Paused" then
      return {status = "Suspended", message = ready.message}
    elseif ready.status == "True" then
      return {status = "Healthy", message = ready.message}
    elseif stalled.status == "True" or ready.reason == "Failing" then
      return {status = "Degraded", message = ready.message}
    end
    return {status = "Progressing", message = ready.message}
  resource.customizations.health.epilogue.dev_RuleClass: *script
  resource.customizations.health.epilogue.dev_NamespaceRule: *script
