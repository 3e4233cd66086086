# A CronJob that deletes generated Packages and Environments that nothing needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fission
resources:
- rbac.yaml
- cronjob.yaml
