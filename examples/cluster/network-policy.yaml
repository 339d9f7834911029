# brood's Pods need no network: their link and their listed hosts go through exec.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: brood
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: brood
  policyTypes: [Ingress, Egress]
---
# A role with `network: true` connects by itself. It gets DNS, and public IPv4 addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: brood-open
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: brood
      brood-network: open
  policyTypes: [Egress]
  egress:
    - ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
