/** The one export of Kubernetes' client that is used. Naming it lets the bundle leave out megabytes of generated API. */
export { KubeConfig } from "@kubernetes/client-node"
