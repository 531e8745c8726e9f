# python3 -m venv, import from its site-packages, run a #!/usr/bin/env script from the writable directory, unittest
# needs: python3 env chmod cat
set -e
python3 -m venv --without-pip v
# shellcheck disable=SC1091 # made by the line above
. v/bin/activate
echo 'def f(): return 42' > "$(python -c 'import site; print(site.getsitepackages()[0])')/mine.py"
cat > t.py <<'PY'
#!/usr/bin/env python
import mine, sys, unittest
class T(unittest.TestCase):
    def test(self):
        self.assertEqual(mine.f(), 42)
        self.assertNotEqual(sys.prefix, sys.base_prefix)
unittest.main()
PY
chmod +x t.py
./t.py
echo ok
