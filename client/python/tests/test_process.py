"""Forks, signals and exits, each in a process of its own."""

import signal

from .cluster import Script, SharedClusterCase


class Process(SharedClusterCase):
    def script(self, code):
        return Script(self, self.agent, code.replace("NAME", repr(self.name)))

    def test_a_child_neither_holds_nor_releases_its_parents_lock_and_takes_its_own(self):
        script = self.script("""
            with client.lock(NAME, hold_on_failure=True) as lock:
                if os.fork() == 0:
                    say(lock.lost.is_set(), lock.lost.wait(), lock.deadline <= time.monotonic())
                    for step in lock.release, lambda: client.lock(NAME, blocking=False):
                        try:
                            step()
                        except ralock.Error as error:
                            say(type(error).__name__)
                    client.lock(NAME + "2")
                    client.close()
                    sys.exit()  # through the parent's block, and the handlers at exit
                say(os.wait()[1])
                input()
                client.lock(NAME + "2").release()
            say("done")
        """)
        self.assertEqual([script.line() for _ in range(4)], ["True True True", "Lost", "Busy", "0"])
        holder, = self.agent.holders(self.name)
        self.assertEqual((holder["pid"], holder.get("kept")), (script.process.pid, None))
        script.go_on()
        self.assertEqual(script.line(), "done")
        self.assertFree(self.b, self.name)

    def test_a_child_does_not_keep_a_dead_parents_lock(self):
        script = self.script("""
            client.lock(NAME)
            if os.fork() == 0:
                with client.lock(NAME + "2") as own:
                    say("forked")
                    input()
                    say(own.lost.is_set())
                sys.exit()
            time.sleep(60)
        """)
        self.assertEqual(script.line(), "forked")
        script.process.kill()
        self.assertFree(self.b, self.name)
        self.assertBusy(self.b, self.name + "2")
        script.go_on()
        self.assertEqual(script.line(), "False")

    def test_forks_among_busy_threads(self):
        script = self.script("""
            import threading
            def work():
                while True:
                    client.lock(NAME).release()
                    ralock.Client().lock(NAME).release()
            for _ in range(3):
                threading.Thread(target=work, daemon=True).start()
            for _ in range(20):
                if os.fork() == 0:
                    client.lock(NAME, timeout=20).release()
                    os._exit(0)
                assert os.wait()[1] == 0
            say(threading.active_count() > 3)
        """)
        self.assertEqual(script.line(), "True")

    def test_an_interrupted_waiter_leaves_the_line_and_its_other_locks_go_on(self):
        with self.b.lock(self.name):
            script = self.script("""
                with client.lock(NAME + "2"):
                    try:
                        client.lock(NAME)
                    except KeyboardInterrupt:
                        say("interrupted")
                    input()
                say("done")
            """)
            self.agent.await_waiters(self.name, 1)
            script.process.send_signal(signal.SIGINT)
            self.assertEqual(script.line(), "interrupted")
            self.agent.await_waiters(self.name, 0)
            script.go_on()
            self.assertEqual(script.line(), "done")

    def test_exceptions_at_any_instant_leave_the_client_whole(self):
        script = self.script("""
            import random
            class Alarm(BaseException): pass
            def ring(*_): raise Alarm
            signal.signal(signal.SIGALRM, ring)
            sys.unraisablehook = lambda _: None
            with client.lock(NAME):
                for i in range(500):
                    try:
                        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 5e-4))
                        with client.lock(f"{NAME}/{i}"):
                            pass
                        signal.setitimer(signal.ITIMER_REAL, 0)
                    except Alarm:
                        pass
                client.lock(NAME + "2").release()
            say("done")
        """)
        self.assertEqual(script.line(), "done")

    def test_a_signal_handler_can_release(self):
        script = self.script("""
            lock = client.lock(NAME, grace=600)
            signal.signal(signal.SIGTERM, lambda *_: lock.release())
            say("held")
            while True:
                client.lock(NAME + "2").release()
        """)
        self.assertEqual(script.line(), "held")
        script.process.terminate()
        self.assertFree(self.b, self.name)
