"""The one package that talks to Kubernetes."""
