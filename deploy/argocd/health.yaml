# A patch that adds the Package health check. Without it Argo CD takes a Package
# for healthy at once, and points Functions at code that is not built yet.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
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
