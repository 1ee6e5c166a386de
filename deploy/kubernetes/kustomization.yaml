# See docs/deploy.md. The Secret named foretrace is not here: make it first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [state.yaml, workers.yaml, service.yaml]
images:
  - name: foretrace
    newName: foretrace # where you have pushed it
    newTag: 0.1.0
