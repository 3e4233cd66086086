apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: fission-krm
spec:
  discover:
    find:
      command: [fission-krm, argocd, discover]
  generate:
    command: [fission-krm, argocd, generate, --require-published]
  parameters:
    static:
    - name: overlay
      title: Overlay
      tooltip: The overlay to apply, in place of spec.overlay.
      collectionType: string
    - name: preview
      title: Preview
      tooltip: Renders a copy of this name that runs beside the overlay, with its routes under /NAME.
      collectionType: string
    - name: image
      title: Images
      tooltip: The image of each Environment or container function, by its name.
      collectionType: map
    - name: publish
      title: Publish
      tooltip: true uploads large archives to the store while rendering.
      collectionType: string
