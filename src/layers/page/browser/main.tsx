import { render } from "preact"
import { hasToken, isRefused, signOut } from "./Api.js"
import { clock } from "./Format.js"
import { Health } from "./Health.js"
import { Link, place } from "./Place.js"
import { Run } from "./Run.js"
import { Runs } from "./Runs.js"
import { SignIn } from "./SignIn.js"

const App = () => {
  const at = place.use()
  if (isRefused.use()) return <SignIn />
  return (
    <>
      <header class="top">
        <Link to={{}} class="brand">
          <img src="page/icon.svg" alt="" />
          flyte-recorder
        </Link>
        <Health />
        {hasToken() && <button onClick={signOut}>Forget token</button>}
      </header>
      {at.run ? <Run at={at} /> : <Runs at={at} />}
    </>
  )
}

setInterval(() => clock.set(Date.now()), 1000)
render(<App />, document.body)
