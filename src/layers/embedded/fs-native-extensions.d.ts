// The releases that run on Node 20 ship no types.
declare module "fs-native-extensions" {
  /** Takes an exclusive lock on the open file, or returns false if someone else holds one. */
  export function tryLock(descriptor: number): boolean
}
