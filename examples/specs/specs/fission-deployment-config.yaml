apiVersion: fission.io/v1
kind: DeploymentConfig
name: legacy
uid: 7c0b7a0e-5a43-4c1b-9d0f-3f1f6f2d8a11
