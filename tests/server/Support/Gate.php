<?php

namespace Yoke\Tests;

/** The test's side of gate() in helpers.php, where a handler waits until the test lets it go on. */
final class Gate
{
    public function __construct(private Folder $folder, private string $name)
    {
    }

    /** How many calls have reached the gate so far. */
    public function arrivals(): int
    {
        return strlen($this->folder->read("gates/$this->name.arrivals"));
    }

    public function waitForArrival(int $count = 1): self
    {
        Wait::until(fn () => $this->arrivals() >= $count, "$count arrival(s) at the gate '$this->name'");
        return $this;
    }

    /** Releases those who wait, and all who come later. */
    public function open(): void
    {
        $this->folder->write("gates/$this->name.open", '');
    }

    public function close(): void
    {
        unlink("{$this->folder->path}/gates/$this->name.open");
    }
}
