<?php

namespace Yoke\Tests;

require_once __DIR__ . '/InstallCase.php';

/** What `cmake --install` puts beside the programs, each given to the program that reads it. */
final class InstalledFilesTest extends InstallCase
{
    /** What is typed, and what the line then is. */
    private const COMPLETIONS = [
        "rel\t" => 'reload',
        "config --che\t" => 'config --check',
        "serve app\t" => 'serve app.php',
        "serve --wat\t" => 'serve --watch',
        "serve --watch app\t" => 'serve --watch app.php',
        "serve --log-level wa\t" => 'serve --log-level warn',
        "serve --log-level=wa\t" => 'serve --log-level=warn',
        "serve --tls-cert pem\t" => 'serve --tls-cert pem.txt',
        "serve --root p\t" => 'serve --root public',
        "serve --workers p\t" => 'serve --workers p',
        "status --chec\t" => 'status --chec',
    ];

    private string $prefix;

    protected function setUp(): void
    {
        $this->prefix = (new Folder())->path . '/a prefix';
        $this->succeed(['cmake', '--install', Build::directory(), '--prefix', $this->prefix]);
    }

    public function testThePhpPackageIsWhereYokeLooksForIt(): void
    {
        $this->succeed(['diff', '--recursive', '--exclude=vendor', Build::checkout() . '/php', "$this->prefix/bin/../share/yoke/php"]);
    }

    public function testSystemdAcceptsTheUnit(): void
    {
        $unit = (new Folder())->write('yoke.service', file_get_contents("$this->prefix/lib/systemd/system/yoke.service"), 0644);
        $verify = ['systemd-analyze', 'verify', '--man=no', '--recursive-errors=no', $unit];
        $this->assertStringNotContainsString('yoke.service', $this->succeed($verify)->output());
        unlink("$this->prefix/bin/yoke");
        $this->assertStringContainsString("$this->prefix/bin/yoke is not executable", Process::run($verify)->output());
    }

    public function testTheManPageHasAllOfTheHelp(): void
    {
        $page = "$this->prefix/share/man/man1/yoke.1";
        $this->assertSame('', $this->succeed(['mandoc', '-T', 'lint', '-W', 'error', $page])->output());
        $squeeze = fn ($text) => preg_replace('/.\x08|\s/', '', $text);
        $text = $squeeze($this->succeed(['mandoc', '-T', 'ascii', $page])->stdout);
        $lines = preg_grep('/^  /', explode("\n", $this->yoke(['--help'])->stdout));
        $this->assertGreaterThan(100, count($lines));
        foreach ($lines as $line) {
            $this->assertStringContainsString($squeeze($line), $text);
        }
    }

    public function testBashCompletes(): void
    {
        $this->assertCompletes('bash --norc -i', 'source /usr/share/bash-completion/bash_completion');
    }

    public function testZshCompletes(): void
    {
        $this->assertCompletes('zsh -f -i', 'fpath+=("$XDG_DATA_DIRS/zsh/site-functions"); autoload compinit; compinit -uD');
    }

    private function assertCompletes(string $shell, string $setup): void
    {
        $folder = new Folder();
        array_map(fn ($name) => $folder->write($name, ''), ['app.php', 'app.txt', 'pem.txt', 'public/index.php']);
        $typed = ["cd $folder->path; yoke() { echo \"\${*%/}\" >>lines; }; $setup"];
        foreach (array_keys(self::COMPLETIONS) as $line) {
            $typed[] = "yoke $line";
        }
        $terminal = <<<'ZSH'
            zmodload zsh/zpty
            zpty shell "$0"
            for line; do
                zpty -w shell "$line; echo done-\$((6 * 7))"
                zpty -r shell screen '*done-42*'
            done
            ZSH;
        $env = ['XDG_DATA_DIRS' => "$this->prefix/share", 'TERM' => 'dumb', 'HOME' => $folder->path];
        $this->assertSame(0, Process::run(['zsh', '-fc', $terminal, $shell, ...$typed], $env, seconds: 120)->exitCode);
        $this->assertSame(array_values(self::COMPLETIONS), explode("\n", $folder->read('lines'), -1));
    }
}
