# All that brood needs in its namespace. Bind it to yourself:
#   kubectl -n NAMESPACE create rolebinding brood --role brood --user YOU
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: brood
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, watch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
