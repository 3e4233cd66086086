# A patch that adds the health checks. Without them Argo CD takes a FissionRollout
# or a Package for healthy at once, and shows neither progress nor a failure.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.fission-krm.dev_FissionRollout: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation or status.phase == nil then
      return {status = "Progressing", message = "Waiting for the controller of deploy/rollout"}
    end
    local message = status.phase .. ": " .. (status.message or status.serving or "")
    if status.phase == "Failed" then
      return {status = "Degraded", message = message}
    end
    if status.phase == "Waiting" then
      return {status = "Suspended", message = message}
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" and condition.status == "True" then
        return {status = "Healthy", message = message}
      end
    end
    return {status = "Progressing", message = message}
  resource.customizations.health.fission.io_Package: |
    local status = obj.status or {}
    local build = status.buildstatus
    if build == "succeeded" or build == "none" then
      return {status = "Healthy", message = "Ready to run"}
    end
    if build == "failed" then
      return {status = "Degraded", message = "Build failed: " .. (status.buildlog or "no log")}
    end
    return {status = "Progressing", message = "Waiting for Fission to build the package"}
